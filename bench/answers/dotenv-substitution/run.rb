# Checks the settings file of each tenant, in a container with many variables.
gem "dotenv", ENV["VERSION"]
require "dotenv"

150.times { |i| ENV["SERVICE_#{i}_PORT"] = (8000 + i).to_s }
settings = Array.new(200) { |i| "SETTING_#{i}=value-#{i}\n" }.join
p Array.new(100) { |tenant| Dotenv::Parser.call("TENANT=#{tenant}\n#{settings}").size }.sum
