# frozen_string_literal: true

require_relative "../test_helper"

# Recordings whose every number is known. test/c/support/script.h describes the scripts.
module Recordings
  MAKER = File.join(RbLensTest::BUILD, "test", "make_recording_test")

  MAIN = "<main>@shop.rb:0:30"
  TOTAL = "#{MAIN};Cart#total@cart.rb:10"
  RENDER = "Report#render@report.rb:5"

  # One second. `main` works, waits for `worker` and sleeps; `reaper` only sleeps.
  SHOP = <<~SCRIPT
    fact|engine|inproc
    fact|ruby|3.4.8
    fact|command|ruby shop.rb
    fact|scheduler|signal
    fact|walker|layout
    meta|release|v7
    process|700
    thread|1||main focus
    thread|2|worker
    thread|3|reaper
    sample|1|0|300|running|#{TOTAL}:12|job=Order
    sample|1|300|100|running|#{TOTAL}:13;Cart#total@cart.rb:10:13;Integer#+|job=Order,user=ann|1
    sample|1|400|100|gc|#{TOTAL}:12;(garbage collection);(marking)|job=Mail|2
    sample|2|0|500|idle|#{RENDER}:6;Queue#pop
    span|1|0|400|checkout|job=Order
    flush|500|1|500|500
    sample|1|500|300|waiting|#{MAIN};Kernel#sleep
    sample|1|800|200|idle|#{MAIN};Kernel#sleep
    sample|2|500|200|running|#{RENDER}:7;String#gsub
    sample|2|700|50|gc|#{RENDER}:8;block in Report#render@report.rb:8:9;(garbage collection)
    sample|2|750|250|native|#{RENDER}:9;Zlib.deflate
    sample|3|0|1000|idle|Reaper#run@/gems/pool-1.0/reaper.rb:1:2;IO.select
    span|1|400|100|checkout
    span|2|500|500|render
    end|1000|3|500|490|ring_full|10
  SCRIPT

  # Quotes, escapes, a line break, a NUL, bytes that are not UTF-8 and a right-to-left override.
  HOSTILE = "%22\\%1B[2J%0A%00%FF%E2%80%AE</script>%25s"
  HOSTILE_JSON = "\"\\\e[2J\n\0\\xFF\u202E</script>%s"

  # Writes the script's recording, and returns its path.
  def recording(script = SHOP, name: "shop.rbl")
    scratch(name).tap { |path| run!(MAKER, path, stdin_data: script) }
  end

  def named(list, name)
    list.find { |item| item["name"] == name } || flunk("no #{name} among #{list.map { |item| item["name"] }}")
  end

  # The states of a thread in which it spent any time.
  def states(json, name)
    named(json["threads"], name)["states"].reject { |_, seconds| seconds.zero? }
  end

  def weight(json)
    json["functions"].sum { |function| function["self"] }.round(9)
  end

  def blame(json)
    json["gvl"].map { |row| row.values_at("waiter", "holder", "function", "seconds") }
  end
end
