# Boots a webhook that only builds a reply, and sends nothing.
gem "twilio-ruby", ENV["VERSION"]
require "twilio-ruby"

p Twilio::TwiML::MessagingResponse.new.message(body: "Thank you").to_s.size
