# A Rack application whose paths each hang in one way.
require 'json'
require 'net/http'

LEDGER = Mutex.new
NEWS = Queue.new

run lambda { |request|
  case request['PATH_INFO']
  when '/upstream' then Net::HTTP.start('127.0.0.1', ENV.fetch('UPSTREAM'), nil, read_timeout: 600) { |http| http.get('/') }
  when '/event' then NEWS.pop
  when '/lock' then LEDGER.synchronize { sleep }
  end
  [200, {}, [JSON.generate(Array.new(300) { |n| { id: n } })]]
}
