# Translates a greeting for each of many letters.
gem "i18n", ENV["VERSION"]
require "i18n"

I18n.backend.store_translations(:en, letter: { greeting: "Dear %{name}," })
p (1..110_000).sum { |i| I18n.t("letter.greeting", name: "Customer #{i}").size }
