# frozen_string_literal: true

ENV["RAILS_ENV"] = "test"
require_relative "../config/environment"
require_relative "../config/schema"
require "rspec/rails"
require "test-prof" if ENV["FPROF"]

RSpec.describe Comment do
  include FactoryBot::Syntax::Methods

  let(:comment) { create(:comment) }

  before { create(:user) }

  150.times { |number| it("has a post #{number}") { expect(Post.find(comment.post_id)).to be_persisted } }
  it("is built") { expect(build_stubbed(:comment).post).to be_a(Post) }
  it("is paged") { expect(create_list(:comment, 90).size).to eq(90) }
  it("expires") { expect(sleep(0.3)).to be_an(Integer) }
end
