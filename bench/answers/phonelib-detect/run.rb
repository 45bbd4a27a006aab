# Normalises the phone numbers of an address book.
gem "phonelib", ENV["VERSION"]
require "phonelib"

prefixes = ["+47 412 3", "+49 1512 345", "+33 6 12 34 ", "+81 90 1234 "]
numbers = Array.new(4000) { |i| "#{prefixes[i % 4]}#{1000 + i}" }
p numbers.map { |number| Phonelib.parse(number).country }.tally
