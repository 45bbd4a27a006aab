# frozen_string_literal: true

require "openssl"
require "socket"
require "uri"
require_relative "pyroscope_rules"

# An HTTP server on loopback, which keeps what it accepts, and at /ingest follows Pyroscope's rules. `rule` may answer
# otherwise: with a status, header lines, and a Hash with the body.
class Receiver
  Request = Struct.new(:path, :query, :headers, :body, :time, :status, :dropped)

  attr_accessor :rule
  attr_reader :requests, :pyroscope

  # A self-signed certificate for 127.0.0.1, and its key.
  def self.identity
    key = OpenSSL::PKey::RSA.new(2048)
    certificate = OpenSSL::X509::Certificate.new
    certificate.version = 2
    certificate.subject = certificate.issuer = OpenSSL::X509::Name.parse("/CN=receiver")
    certificate.not_before = Time.now - 60
    certificate.not_after = Time.now + 3600
    certificate.public_key = key.public_key
    certificate.add_extension(OpenSSL::X509::ExtensionFactory.new.create_extension("subjectAltName", "IP:127.0.0.1"))
    [certificate.sign(key, "SHA256"), key]
  end

  # Its port is bound at once, so that nothing else can take it, and refuses connections until `open`.
  def initialize(identity = nil)
    @socket = Socket.new(:INET, :STREAM)
    @socket.bind(Addrinfo.tcp("127.0.0.1", 0))
    @context = identity && OpenSSL::SSL::SSLContext.new.tap { |context| context.add_certificate(*identity) }
    @pyroscope = PyroscopeRules.new
    @requests = []
    @threads = []
  end

  def url
    "http#{"s" if @context}://127.0.0.1:#{@socket.local_address.ip_port}"
  end

  def open
    @socket.listen(16)
    @threads << Thread.new { loop { @socket.accept.first.then { |client| @threads << Thread.new { serve(client) } } } }
    self
  end

  def close
    @threads.each(&:kill).each(&:join)
    @socket.close
  end

  def accepted
    requests.select { |request| request.status == 200 && !request.dropped }
  end

  private

  def serve(client)
    stream = @context ? OpenSSL::SSL::SSLSocket.new(client, @context).accept : client
    request = read(stream)
    request.status, *rest = rule&.call(request) || (pyroscope.call(request) if request.path == "/ingest") || 200
    requests << request
    write(stream, request.status, rest.grep(String), rest.grep(Hash).dig(0, :body).to_s.b)
  rescue OpenSSL::SSL::SSLError, SystemCallError, IOError
    nil
  ensure
    client.close
  end

  def write(stream, status, headers, body)
    stream.write(["HTTP/1.1 #{status} Said", *headers, "Content-Length: #{body.size}", "Connection: close", "", body]
                   .join("\r\n"))
  end

  def read(stream)
    first, *lines = (stream.gets("\r\n\r\n") or raise EOFError).split("\r\n")
    headers = lines.to_h { |line| line.split(": ", 2) }.transform_keys(&:downcase)
    path, query = first.split[1].split("?")
    Request.new(path, URI.decode_www_form(query.to_s).to_h, headers, stream.read(headers["content-length"].to_i),
                Time.now)
  end
end
