<?php
// PHP at work, in the way that the argument, or the query, says.

function spin(): void
{
    for ($n = 0; $n >= 0; $n = ($n + 1) % 1000); // line: spin
}

function churn(): void
{
    for ($generation = 0; ; $generation++) {
        $source = '';
        for ($n = 0; $n < 8; $n++) {
            $body = $n == 7 ? '$a = range(0, 2000); $a[] = &$a; usleep(10)' : 'step' . ($n + 1) . "_$generation()";
            $source .= "function step{$n}_$generation() { $body; }\n";
        }
        eval($source);
        $first = "step0_$generation";
        for ($round = 0; $round < 40; $round++) {
            $first();
        }
        gc_collect_cycles();
    }
}

function fibers(int $count): void
{
    for ($fibers = []; count($fibers) < $count; end($fibers)->start()) {
        $fibers[] = new Fiber(fn () => Fiber::suspend());
    }
    echo "ready\n";
    fgets(STDIN);
}

switch ($argv[1] ?? $_SERVER['QUERY_STRING']) {
    case 'spin':
        echo "ready\n";
        spin();
    case 'churn':
        echo "ready\n";
        churn();
    case 'fibers':
        fibers((int) $argv[2]);
        break;
    case 'slow':
        sleep(3600); // line: slow
    case 'other':
        time_nanosleep(3600, 0); // line: other
}
