//! Sleeps in a method.

mod store {
    pub struct Table;

    impl Table {
        #[inline(never)]
        pub fn insert(&self) {
            println!("ready");
            std::io::stdin().read_line(&mut String::new()).unwrap();
        }
    }
}

fn main() {
    store::Table.insert();
}
