production:
  url: <%= ENV.fetch("STORE_DATABASE") %>
  pool: 10
