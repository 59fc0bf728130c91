"""The conversation on screen.

`timeline` puts the entries of `history` in order with notices and the reply under way. `cards`
turns each into pieces, `layout` turns a piece into lines at one width, `viewport` chooses the
lines in view, and `frame` paints them for `widget`.

A piece is a small value that does not depend on the width, so only those in view are laid out,
and their lines are cached by value.
"""
