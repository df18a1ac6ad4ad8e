<?php
// Parks fibers, and blocks inside two more. Each stack prints PHP's own backtrace of itself.

function report(): void
{
    $trace = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $places = [];
    foreach ($trace as $index => $call) {
        if (isset($call['class']) && $call['class'] === 'Fiber' && $index) {
            break;
        }
        $caller = $trace[$index + 1] ?? ['function' => '{main}'];
        if (isset($call['line'])) {
            $class = isset($caller['class']) ? "$caller[class]::" : '';
            $places[] = [$class . $caller['function'], $call['file'], $call['line']];
        }
    }
    echo json_encode($places), "\n";
}

class Job
{
    public static function descend(int $depth): void
    {
        if ($depth === 0) {
            report(); Fiber::suspend();
        }
        array_map(fn ($next) => self::descend($next), [$depth - 1]);
    }
}

function inner(): Generator
{
    report(); echo "ready\n"; fgets(STDIN); // line: reads
    yield 1;
}

function middle(): Generator
{
    yield from inner();
}

function outer(): Generator
{
    yield from middle();
}

function resume(callable $body): void
{
    report(); (new Fiber($body))->start();
}

if (!class_exists('Fiber')) {
    iterator_to_array(outer());
}
$fibers = [];
for ($depth = 0; $depth < 20; $depth++) {
    $fibers[$depth] = new Fiber(fn () => Job::descend($depth));
    $fibers[$depth]->start();
}
resume(fn () => resume(fn () => iterator_to_array(outer())));
