# frozen_string_literal: true

require_relative "../test_helper"

# Every link in the Markdown files, and every page that the source mentions, exists.
class DocsLinksTest < RbLensTest
  PAGES = Dir.glob("{*.md,docs/**/*.md}", base: ROOT)
  SOURCES = Dir.glob("{src,ext,lib,sig,tools,packaging,test,examples,bench}/**/*", base: ROOT)

  def read(path)
    File.read(File.join(ROOT, path), encoding: "UTF-8").scrub
  end

  # The anchors that GitHub gives to a page's headings.
  def anchors(page)
    read(page).scan(/^#+ (.+)$/).map { |(heading)| heading.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }
  end

  def resolves?(target)
    path, anchor = target.split("#", 2)
    File.exist?(File.join(ROOT, path)) && (anchor.nil? || anchors(path).include?(anchor))
  end

  def test_links_and_anchors_resolve
    links = PAGES.flat_map { |page| [page].product(read(page).scan(/\]\((?!https?:)([^)\s]+)\)/).flatten) }
    refute_empty links
    assert_empty(links.reject do |page, target|
      resolves?(target.start_with?("#") ? page + target : File.join(File.dirname(page), target))
    end)
  end

  def test_pages_that_the_source_mentions_exist
    files = SOURCES.select { |path| File.file?(File.join(ROOT, path)) }
    mentions = files.flat_map { |path| [path].product(read(path).scan(%r{\bdocs/[\w/-]+\.md(?:#[\w-]+)?})) }
    refute_empty mentions
    assert_empty(mentions.reject { |_, target| resolves?(target) })
  end
end
