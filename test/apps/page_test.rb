# frozen_string_literal: true

require "net/http"
require_relative "../export/support/export_test_case"
require_relative "servers"

# RbLens::Page, served by Puma and used in Chromium.
class PageTest < ExportTestCase
  include Servers

  HOSTILE = %(Admin::注#x"><img src=x onerror=alert(1)><script>alert(2)</script>&amp;\u202E)

  def setup
    @port = free_port
    puma = gem_command("puma", "-e", "production", "-b", "tcp://127.0.0.1:#{@port}", File.join(__dir__, "page.ru"))
    serve("puma", *puma, env: app_env("WORK" => WORK))
    await_log("puma", /Use Ctrl-C/)
  end

  def get(path, key = "open")
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path, "X-Key" => key) }
  end

  # Returns the profile's file.
  def visit(path, name, mode = 1)
    get("#{path}?#{URI.encode_www_form(name: name, rblens: mode)}").fetch("x-rblens-profile")
  end

  def views(*actions)
    found = read_with("profiles_page.js", %w[playwright-core], tool("chromium"), "http://127.0.0.1:#{@port}/rblens",
                      *actions)
    assert_empty found["problems"]
    found["views"]
  end

  def column(view, index)
    view["rows"].map { |row| row[index] }
  end

  def test_it_opens_on_the_routes_and_leads_to_their_profiles_merged_and_back
    work = Array.new(3) { visit("/work", "Orders#index") }.map { |file| scratch("kept", file) }
    2.times { visit("/nap", "GET /nap/*") }
    first, by_name, list, merged, back, one = views("click:th >> text=Route", "click:text=Orders#index",
                                                    "click:text=merged", "click:#back",
                                                    "click:td.name a", "click:#back")
    took = work.map { |file| "#{file[/(\d+)ms/, 1]} ms" }.sort_by(&:to_i)
    row = first["rows"].assoc("Orders#index")
    assert_equal ["3", "", *took.last(2)], row.values_at(1, 2, 4, 5)
    assert_match(/\A#{report(*work)["findings"].first["title"]} /, row.last)
    assert_match(/\AWaiting on I.O .*page\.ru:14/, first["rows"].assoc("GET /nap/*").last)
    assert_equal [["GET /nap/*", "Orders#index"], took.reverse], [column(by_name, 0), column(list, 1)]
    assert_equal [list["path"], "request Orders#index"], [back["path"], one["title"]]
    assert_includes merged["text"], report(*work)["findings"].first["title"]
    assert_equal rblens!("report", *work.sort_by { |file| [file[/(\d+)ms/, 1].to_i, file] }.reverse).out,
                 get(merged["path"].sub(".html", ".txt")).body.force_encoding("UTF-8")
    assert_equal 5, kept.size, "the page kept profiles of itself"
  end

  def test_every_one_of_many_profiles_can_be_reached_and_the_slowest_is_first
    file = visit("/", "Many")
    bytes = File.binread(scratch("kept", file))
    File.delete(scratch("kept", file))
    [*1..599, 2500, 125_000].each_with_index do |took, i|
      File.binwrite(scratch("kept", file.sub(/\h{8}-\d+ms/, format("%<i>08x-%<took>dms", i: i, took: took))), bytes)
    end
    first, list, second, last, rising = views("click:text=601 profiles", "click:text=Next", "click:text=Last",
                                              "click:text=Took")
    assert_equal ["Many", "601", "301 ms", "2 min 5 s"], first["rows"].first.values_at(0, 1, 4, 5)
    assert_equal ["2 min 5 s", "2.50 s", "599 ms"], column(list, 1).first(3)
    assert_equal ["551 ms", ["1 ms"], "1 ms"], [column(second, 1).first, column(last, 1), column(rising, 1).first]
    assert_includes list["text"], "Open the first 200 merged"
  end

  def test_a_row_has_its_true_name_mode_and_outcome_and_a_search_finds_them
    visit("/broken", HOSTILE)
    visit("/busy", "GET /*", "alloc")
    visit("/", "GET /*/*", "wall,alloc")
    first, list, failed, error, none, hostile = views("click:text=3 profiles", "search:failed", "search:ioerror ADMIN",
                                                      "search:\"><b>x", "go:/profiles?name=%3Cb%3E%FF&page=x&sort=%3C")
    shown = HOSTILE.sub("\u202E", '\u202E')
    assert_equal({ shown => "1", "GET /*" => "1", "GET /*/*" => "" }, first["rows"].to_h { |row| row.values_at(0, 2) })
    assert_equal [[shown, "IOError", "wall"], ["GET /*", "503", "alloc"], ["GET /*/*", "200", "wall,alloc"]],
                 list["rows"].map { |row| row.values_at(0, 2, 3) }.sort
    assert_equal [2, [shown], [], '<b>\xFF'], [failed["rows"].size, column(error, 0), none["rows"], hostile["title"]]
    assert_empty [first, list, none, hostile].flat_map { |view| view["elements"] } & %w[img script b]
    refute_includes list["text"], "secret"
  end

  def test_earlier_damaged_and_missing_files_each_lead_back
    stem = "20250131T120000.000Z-7-0123abcd-1500ms-slow-job"
    rblens!("record", "-q", "-o", "kept/#{stem}-Old.rbl".tap do
      FileUtils.mkdir_p(scratch("kept"))
    end, "--", Peers::RUBY, "-e1")
    File.write(scratch("kept/#{stem}-Torn.rbl"), "\x89RBL")
    first, list, torn, back, missing, home = views("click:text=2 profiles", "click:text=Torn", "click:text=All routes",
                                                   "go:/#{stem}-Gone.html", "click:text=All routes")
    assert_equal [["Old", "1.50 s", "", "wall"], ["Torn", "1.50 s", "damaged", ""]],
                 list["rows"].map { |row| row.first(4) }.sort
    assert_equal ["This profile cannot be shown", "There is no such profile"], [torn["title"], missing["title"]]
    refute_includes torn["text"], "rblens record"
    assert_equal [first["rows"]] * 2, [back["rows"], home["rows"]]
    assert_equal(%w[422 404 200], %w[Torn Gone Old].map { |name| get("/rblens/#{stem}-#{name}.html").code })
  end

  def test_it_fits_a_phone_in_both_themes
    visit("/broken", "Admin::SalesReports::#{"Quarterly" * 9}Controller#index")
    _, *seen = views("width:390", "click:text=1 profile", "theme:dark", "width:800")
    assert_equal([[390, 0], [390, 0], [390, 0], [800, 0]], seen.map { |view| view.values_at("width", "overflow") })
    refute_equal seen[1]["paper"], seen[2]["paper"]
  end

  def test_a_refused_visitor_gets_one_answer_at_every_address
    stem = visit("/work", "Orders#index").chomp(".rbl")
    paths = ["", "/?q=Orders", "/profiles", "/profiles?name=Orders%23index&rblens=1", "/nothing",
             *%w[html txt rbl].flat_map { |type| ["/merged.#{type}", "/#{stem}.#{type}", "/#{stem}x.#{type}"] }]
    answers = paths.map { |path| get("/rblens#{path}", "wrong").then { |got| [got.code, got.to_hash, got.body] } }
    assert_equal([["403", "Not authorized.\n"]], answers.uniq.map { |answer| answer.values_at(0, 2) })
    assert_equal 1, kept.size
    assert_nil get("/broken?rblens=1", "wrong")["x-rblens-profile"]
  end
end
