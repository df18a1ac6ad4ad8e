<?php
// For php -S: its paths each hang in one way.
if ($_SERVER['REQUEST_URI'] === '/upstream') {
    ini_set('default_socket_timeout', '600');
    file_get_contents('http://127.0.0.1:' . getenv('UPSTREAM') . '/');
}
if ($_SERVER['REQUEST_URI'] === '/lock') {
    flock($first = fopen('session', 'c'), LOCK_EX);
    flock($second = fopen('session', 'c'), LOCK_EX);
}
echo json_encode(range(1, 1000));
