<?php
// Prints how many fibers are suspended, and then blocks in one that another has resumed.
$fibers = [];
for ($i = 0; $i < 300; $i++) {
    $fibers[] = $fiber = new Fiber(function () {
        array_map(fn () => Fiber::suspend(), [1]);
        Fiber::suspend();
    });
    for ($turn = 0; $turn < $i % 4; $turn++) {
        $turn ? $fiber->resume() : $fiber->start();
    }
}
echo count(array_filter($fibers, fn ($fiber) => $fiber->isSuspended())), "\n";
(new Fiber(fn () => (new Fiber(function () {
    echo "ready\n";
    fgets(STDIN);
}))->start()))->start();
