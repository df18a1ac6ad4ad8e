# Ruby at work, in the way that the argument says.
$stdout.sync = true

def backtrack = ("a" * 60 + "!b") =~ /^(a+)+\1b$/ # line: backtrack

def steps(generation)
  source = (0..7).map do |n|
    body = n == 7 ? "Array.new(2000) { 'x' * 50 }; sleep 0.0001" : "step#{n + 1}_#{generation}"
    "def step#{n}_#{generation}; #{body}; end"
  end
  Class.new.tap { |type| type.class_eval(source.join("\n"), "steps#{generation}", 1) }.new
end

# The least that a fiber scheduler must have.
class Scheduler
  def block(*) = Fiber.yield
  def unblock(*) = nil
  def io_wait(*) = nil
  def kernel_sleep(*) = Fiber.yield
  def fiber(&body) = Fiber.new(&body).tap(&:resume)
end

case ARGV[0]
when "regex"
  waiter = Thread.new { loop { sleep 0.01 } }
  waiter.name = "waiter"
  puts "ready"
  backtrack
when "churn"
  Thread.new { loop { sleep 0.01; GC.compact } }
  puts "ready"
  (0..).each { |n| steps(n).then { |object| 40.times { object.send("step0_#{n}") } } }
when "contend"
  locks = Array.new(3) { Mutex.new }
  8.times { Thread.new { loop { locks[0].synchronize { locks[rand(1..2)].synchronize { Thread.pass } } } } }
  puts "ready"
  sleep
when "scheduler"
  Thread.new do
    Fiber.set_scheduler(Scheduler.new)
    locks = [Mutex.new, Mutex.new]
    fibers = [locks, locks.reverse].map do |held, wanted|
      Fiber.schedule { held.synchronize { Fiber.yield; wanted.lock } }
    end
    fibers.each(&:resume)
    puts "ready"
    Fiber.new(blocking: true) { sleep }.resume
  end
  $stdin.read
when "threads"
  threads = Array.new(Integer(ARGV[1])) { Thread.new { [1].each { Queue.new.pop } } }
  Thread.pass until threads.all?(&:stop?)
  puts "ready"
  $stdin.read
when "fork"
  Process.wait(fork { puts Process.pid, "ready"; $stdin.read }) # line: fork
end
