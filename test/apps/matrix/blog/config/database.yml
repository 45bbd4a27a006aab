development: &default
  adapter: sqlite3
  database: ":memory:"
test: *default
