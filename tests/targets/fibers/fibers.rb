# Prints how many fibers are suspended, and then blocks in another.
$stdout.sync = true
fibers = Array.new(400) do |i|
  fiber = Fiber.new do
    [1].each { Fiber.yield }
    Fiber.yield
  end
  (i % 3 + 1).times { fiber.resume }
  fiber
end
200.times { Fiber.new { Fiber.yield }.tap(&:resume).resume }
GC.start
puts fibers.count(&:alive?)
Fiber.new do
  puts "ready"
  $stdin.gets
end.resume
