<?php
function inner()
{
    echo "ready\n";
    fgets(STDIN); // line: inner
}

function outer()
{
    inner(); // line: outer
}

outer();
