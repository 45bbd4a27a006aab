# frozen_string_literal: true

module RbLens
  # Lets ActiveJob take `set(profile: true)`, with any adapter.
  module ActiveJobHook
    KEY = "rblens_profile" # in a job's data
    WATCHED = :__rblens_job # fiber-local: the id of the job that a queue's own middleware is profiling

    def self.install
      ::ActiveSupport.on_load(:active_job) { prepend ActiveJobHook }
    end

    def set(options = {})
      @rblens_profile = options[:profile] if options.key?(:profile)
      super
    end

    def serialize
      return super unless @rblens_profile

      super.merge(KEY => @rblens_profile == true || @rblens_profile.to_s)
    end

    def deserialize(job_data)
      @rblens_profile = job_data[KEY] if job_data[KEY]
      super
    end

    def perform_now
      return super if provider_job_id && provider_job_id == Thread.current[WATCHED]

      profiler = RequestProfiler.new(Settings.current, :job, self.class.name, job_id)
      profiler.ask(@rblens_profile) if @rblens_profile
      profiler.call { super() }
    end
  end
end
