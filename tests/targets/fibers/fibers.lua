-- Prints the names of Tarantool's fibers. Given a line, the main one blocks its thread.
local fiber = require('fiber')
local socket = require('socket')
local channel = fiber.channel()
for i = 1, 100 do
    fiber.create(function() channel:get() end):name('waiter' .. i)
end
for _ = 1, 50 do
    fiber.create(fiber.yield)
end
fiber.yield()
fiber.yield()
for _, info in pairs(fiber.info()) do
    print(info.name)
end
print('ready')
io.flush()
socket.iowait(0, 'r')
io.read()
print('blocking')
io.flush()
io.read()
