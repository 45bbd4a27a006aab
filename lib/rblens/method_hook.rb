# frozen_string_literal: true

module RbLens
  # Wraps a library's methods in place. Under a prepended module, another library's alias chain would call itself for
  # ever. A hook's method NAME calls the original as __rblens_NAME.
  module MethodHook
    class << self
      # Returns false, and does nothing, unless `owner` defines all of the hook's methods.
      def install(owner, hook)
        originals = (hook.instance_methods(false) + hook.private_instance_methods(false)).to_h do |name|
          [name, own_method(owner, name)]
        end
        return false unless originals.values.all?

        originals.each { |name, original| replace(owner, name, original, hook.instance_method(name)) }
      end

      # The owner's own method may be behind methods that were prepended.
      def own_method(owner, name)
        return unless owner.method_defined?(name) || owner.private_method_defined?(name)

        method = owner.instance_method(name)
        method = method.super_method while method && method.owner != owner
        method
      end

      private

      def replace(owner, name, original, wrapper)
        hidden = owner.private_method_defined?(name, false)
        owner.send(:private, owner.define_method(:"__rblens_#{name}", original))
        owner.define_method(name, wrapper)
        owner.send(:private, name) if hidden
      end
    end
  end
end
