# frozen_string_literal: true

ActiveRecord::Schema.verbose = false
ActiveRecord::Schema.define do
  create_table(:accounts, force: true) { |table| table.string :name }
  create_table(:users, force: true) { |table| table.references :account }
  create_table(:posts, force: true) { |table| table.references :user, :account }
  create_table(:comments, force: true) { |table| table.references :user, :post }
end
