//! The program that libFuzzer drives. It runs the target that `STADDLE_FUZZ_TARGET` names, or lists them all, and
//! first puts that target's seeds in `STADDLE_FUZZ_CORPUS`.

#![no_main]

use std::{env, fs, path::Path, process, sync::LazyLock};

use staddle_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let Ok(name) = env::var("STADDLE_FUZZ_TARGET") else {
        println!("{}", Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(" "));
        process::exit(0);
    };
    *TARGETS.iter().find(|target| target.name == name).expect("STADDLE_FUZZ_TARGET names a target")
});

fn plant_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = env::var_os("STADDLE_FUZZ_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed)
            .expect("the corpus is a directory");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
