# frozen_string_literal: true

# Logs how long each request takes, for comparison with a profile.
class OwnClock
  def initialize(app)
    @app = app
    @log = File.new("clock.log", "a").tap { |file| file.sync = true }
  end

  def call(env)
    path = env["PATH_INFO"]
    started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    @app.call(env)
  ensure
    @log.write("#{path} #{Process.clock_gettime(Process::CLOCK_MONOTONIC) - started}\n")
  end
end

# Finds the user, as a session store does, and as slowly as the request says.
class SlowSession
  def initialize(app)
    @app = app
  end

  def call(env)
    env["store.user"] = load_user(env)
    @app.call(env)
  end

  def load_user(env)
    sleep env["HTTP_X_SESSION_DELAY"].to_f if env["HTTP_X_SESSION_DELAY"]
    env["HTTP_X_USER"]
  end
end
