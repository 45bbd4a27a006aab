# frozen_string_literal: true

Rails.application.config.after_initialize { I18n.t("hello") }
