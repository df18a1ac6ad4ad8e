#!/bin/bash
inner() {
    echo ready
    cat >/dev/null # line: inner
    exit
}

outer() {
    inner # line: outer
}

outer
