"""The databases: their tables, their connections and their SQL. They apply no rules."""
