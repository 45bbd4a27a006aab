# Loads a large schema from its definition.
gem "graphql", ENV["VERSION"]
require "graphql"

types = Array.new(2500) { |i| "type Model#{i} implements Node & Owned { id: ID! owner: ID }" }
sdl = "type Query { node: Node }\n#{types.join("\n")}\ninterface Node { id: ID! }\ninterface Owned { owner: ID }"
p GraphQL::Schema.from_definition(sdl).types.size
