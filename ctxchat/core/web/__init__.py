"""Web pages, for a typed `@https://…` and for the `fetch` tool."""
