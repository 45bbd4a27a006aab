# frozen_string_literal: true

sleep 0.4 if ENV["GROUP"]
