AllCops:
  TargetRubyVersion: 2.7
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - "build/**/*"
    - "node_modules/**/*"
    # Their oddities are what they test.
    - "test/hazards/**/*"
    - "test/workloads/**/*"
    # They are small programs for Ruby 3.4, written as a user of each gem would.
    - "bench/answers/*/*"

Layout/LineLength:
  Max: 120

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

# An example or a benchmark is one file, to be read from top to bottom, and a test keeps its helpers beside it.
Style/OneClassPerFile:
  Exclude:
    - "bench/*"
    - "examples/*"
    - "test/**/*"

# stackprof and Vernier chose these names, and what they return.
Naming/PredicateMethod:
  Exclude:
    - "lib/rblens/{stackprof/*,vernier.rb}"

# mkmf is configured through them.
Style/GlobalVars:
  Exclude:
    - "ext/**/extconf.rb"

# A test's length is its list of cases and assertions.
Metrics/AbcSize:
  Max: 25
  Exclude:
    - "test/**/*"

Metrics/MethodLength:
  Max: 20
  CountAsOne: [array, hash, heredoc]

Metrics/ClassLength:
  Max: 150
  CountAsOne: [array, hash, heredoc]

Metrics/ModuleLength:
  Max: 150

Metrics/CyclomaticComplexity:
  Max: 10

Metrics/PerceivedComplexity:
  Max: 10
