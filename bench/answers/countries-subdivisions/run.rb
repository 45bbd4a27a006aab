# Prints the state's name on each shipping label.
gem "countries", ENV["VERSION"]
require "countries"

addresses = Array.new(200) { |i| [%w[US CA], %w[CA ON], %w[AU NSW], %w[DE BY], %w[US NY]][i % 5] }
p addresses.map { |country, state| ISO3166::Country.new(country).subdivisions[state].name }.tally
