# frozen_string_literal: true

PRICES = (1..(ENV["GROUP"] ? 2_000_000 : 1)).sum { |number| number.to_s.reverse.to_i }
