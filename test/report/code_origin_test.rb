# frozen_string_literal: true

require_relative "findings_support"

# Whose code a file is.
class CodeOriginTest < RbLensTest
  include FindingsSupport

  def owners(stack)
    report(recording(script([1000, "running", stack])))["code"].map { |row| row["gem"] || row["kind"] } - ["c"]
  end

  def test_a_binstub_is_its_gems
    { "/home/gems/bin/linty" => "linty-1.0.0/exe/linty", "bin/rails" => "railties-8.1.0/lib/rails/commands.rb",
      "/usr/bin/bundle3.1" => "bundler-2.3.0/exe/bundle" }.each do |binstub, file|
      stack = "<main>@#{binstub}:0:25;Kernel#load;<top (required)>@/home/gems/gems/#{file}:0:3"
      assert_equal [file[/\A[a-z]+/]], owners(stack)
      assert_nil rows([1000, "running", stack]).first["entry"]
    end
  end

  def test_a_script_in_bin_is_the_apps
    run = "Linty.run@/gems/linty-1.0.0/lib/linty.rb:1:2"
    assert_equal %w[linty app], owners("<main>@/app/bin/report:0:2;#{run}")
    assert_equal %w[linty app], owners("<main>@/app/bin/linty:0:5;Object#check@/app/bin/linty:1:2;#{run}")
  end

  def test_our_own_hooks_are_not_the_apps
    assert_equal %w[rblens], owners("Net::HTTP#transport_request@/srv/rblens/lib/rblens/client_hooks.rb:1:2")
  end

  def test_git_gems_and_the_vendor_cache
    { "/app/vendor/cache/pdf-0123456789ab/lib/pdf.rb" => "pdf", "/app/vendor/cache/pdf-1.2.0/lib/pdf.rb" => "pdf",
      "/g/bundler/gems/rails-0123456789ab/activerecord/lib/active_record.rb" => "activerecord",
      "/g/bundler/gems/rails-0123456789ab/activerecord/app/models/lib/x.rb" => "activerecord" }.each do |path, gem|
      assert_equal [gem], owners("Pdf.draw@#{path}:1:2")
    end
  end

  def test_a_git_gem_that_is_here_has_the_name_of_its_gemspec
    directory = scratch("bundler/gems/our-fork-0123456789ab")
    FileUtils.mkdir_p(directory)
    File.write("#{directory}/fancy.gemspec", "")
    assert_equal %w[fancy], owners("Fancy.call@#{directory}/lib/fancy.rb:1:2")
  end
end
