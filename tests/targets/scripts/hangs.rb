# Threads and fibers in every kind of wait. Prints their backtraces as Ruby has them.
require "json"
require "monitor"
require "timeout"
$stdout.sync = true

def named(name, &body) = Thread.new(&body).tap { |thread| thread.name = name }

def cross(name, first, second)
  both = Queue.new
  [[first, second], [second, first]].each_with_index do |(held, wanted), index|
    named("#{name} #{index + 1}") do
      held.synchronize do
        both << true
        Thread.pass until both.size == 2
        yield wanted
      end
    end
  end
end

def take(lock)
  lock.synchronize { abort "not a deadlock" } # line: take
end

def descend(depth)
  return Fiber.yield if depth.zero?

  [depth].each { descend(depth - 1) }
end

# Long enough for the second kind of line table.
eval "def long_method(queue)\n#{"  x = queue.size + 1\n" * 400}  queue.pop\nend", nil, "long.rb", 1

cross("mutex", Mutex.new, Mutex.new) { |lock| take(lock) }
cross("monitor", Monitor.new, Monitor.new) { |lock| take(lock) }
cross("timed", Mutex.new, Mutex.new) { |lock| Timeout.timeout(3600) { take(lock) } }
sleeper = named("a long name, with größe 😀") { sleep }
named("join") { sleeper.join }
named("pop") { long_method(Queue.new) }
named("condition") { Mutex.new.then { |m| m.synchronize { ConditionVariable.new.wait(m) } } }
lock = Mutex.new
named("joins its waiter") { lock.synchronize { named("joined") { take(lock) }.join } }
named("in a fiber") { Fiber.new { sleep 3600 }.resume }
fibers = (0...20).map { |depth| Fiber.new { descend(depth) }.tap(&:resume) }

def places(locations) = locations.map { |place| [place.base_label, place.path, place.lineno] }

others = -> { Thread.list.select(&:name) }
Thread.pass until others.call.size >= 13 && others.call.all?(&:stop?)
puts JSON.generate(others.call.to_h { |thread| [thread.name, places(thread.backtrace_locations)] })
puts JSON.generate(fibers.map { |fiber| places(fiber.backtrace_locations) })
puts "ready"
$stdin.read
