mod engine {
    pub trait Spin {
        fn spin(&self);
    }

    impl Spin for [u8; 4] {
        #[inline(never)]
        fn spin(&self) {
            for _ in 0..500_000_000u64 {
                unsafe { std::ptr::read_volatile(&self[0]) };
            }
        }
    }

    #[inline(never)]
    pub fn drive() {
        [1u8; 4].spin();
        println!("done");
    }
}

fn main() {
    engine::drive();
}
