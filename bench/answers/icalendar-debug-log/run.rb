# Imports a calendar of all-day events that name a time zone.
gem "icalendar", ENV["VERSION"]
require "icalendar"
require "stringio"

rules = (1996..2024).flat_map do |year|
  [["DAYLIGHT", "0331", "+0100", "+0200"], ["STANDARD", "1027", "+0200", "+0100"]].flat_map do |kind, day, from, to|
    ["BEGIN:#{kind}", "DTSTART:#{year}#{day}T020000", "TZOFFSETFROM:#{from}", "TZOFFSETTO:#{to}", "END:#{kind}"]
  end
end
events = Array.new(160) do |i|
  ["BEGIN:VEVENT", "UID:#{i}", "SUMMARY:Meeting #{i}", "DTSTART;VALUE=DATE;TZID=Europe/Oslo:20240105",
   "DTEND;VALUE=DATE;TZID=Europe/Oslo:20240106", "END:VEVENT"]
end
lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "BEGIN:VTIMEZONE", "TZID:Europe/Oslo", rules, "END:VTIMEZONE", events, "END:VCALENDAR"]
p Icalendar::Calendar.parse(lines.join("\r\n")).first.events.size
