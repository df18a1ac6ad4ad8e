use std::sync::{Barrier, Mutex};

#[inline(never)]
fn cross(first: &Mutex<u32>, second: &Mutex<u32>, both: &Barrier) {
    let mut held = first.lock().unwrap();
    both.wait();
    *held += *second.lock().unwrap();
}

#[inline(never)]
fn inner() -> usize {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap() // line: inner
}

#[inline(never)]
fn outer() -> usize {
    inner() + 1 // line: outer
}

fn main() {
    let (a, b, both) = (Mutex::new(1), Mutex::new(2), Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| cross(&a, &b, &both));
        scope.spawn(|| cross(&b, &a, &both));
        std::process::exit(outer() as i32);
    });
}
