def inner
  puts "ready"
  $stdout.flush
  $stdin.read # line: inner
end

def outer
  inner # line: outer
end

locks, both = [Mutex.new, Mutex.new], Queue.new
[locks, locks.reverse].each do |first, second|
  Thread.new do
    first.lock
    both << true
    Thread.pass until both.size == 2
    second.lock
  end
end
outer
