"""The rules that change rows. They are pure: no trio, and no I/O."""
