//! What users write in flags. Whatever is read must read back as it is printed.
#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use loss_experiments::{DpdkDevices, Fault, sweep::Shard};
use profiles::{
    Bandwidth, ByteSize, Override, Percent, Span,
    network::{Burst, Node, Queue},
};

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<Span>(text);
    reads_back::<Percent>(text);
    reads_back::<ByteSize>(text);
    reads_back::<Bandwidth>(text);
    reads_back::<Burst>(text);
    reads_back::<Queue>(text);
    reads_back::<Node>(text);
    reads_back::<Override>(text);
    reads_back::<Fault>(text);
    reads_back::<DpdkDevices>(text);
    let _ = text.parse::<Shard>();
});
