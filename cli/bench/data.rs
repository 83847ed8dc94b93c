//! The workloads that move data, through the ordinary client. Every byte read is checked against its checksum.

use std::{ops::Range, time::Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::join_all;
use rand::Rng;
use staddle_client::{Client, CreateOptions, FileReader};

use super::{layout::Layout, meter::Meter};

const SMALL_BYTES: u64 = 4 << 10;
const RANDOM_READ_BYTES: u64 = 64 << 10;
const MEBIBYTE: u64 = 1 << 20;

/// Each holds the number of its file, or of the first of its new files.
#[derive(Clone, Debug)]
pub enum Transfer {
    SmallWrite(u64),
    SmallRead(Range<u64>),
    LargeWrite(u64),
    LargeRead(u64),
    RandomRead(u64),
    Hflush(u64),
    Hsync(u64),
}

impl Transfer {
    pub fn bytes_each(&self) -> u64 {
        match self {
            Self::SmallWrite(_) | Self::SmallRead(_) | Self::Hflush(_) | Self::Hsync(_) => SMALL_BYTES,
            Self::RandomRead(_) => RANDOM_READ_BYTES,
            Self::LargeWrite(_) | Self::LargeRead(_) => MEBIBYTE,
        }
    }
}

struct Streams<'a> {
    client: &'a Client,
    layout: &'a Layout,
    meter: &'a Meter<'a>,
    piece: Bytes,
}

pub async fn run(transfer: &Transfer, count: usize, client: &Client, layout: &Layout, meter: &Meter<'_>) {
    let mut piece = vec![0; transfer.bytes_each() as usize];
    rand::rng().fill_bytes(&mut piece);
    let streams = &Streams { client, layout, meter, piece: piece.into() };
    join_all((0..count as u64).map(async |index| {
        streams.run(transfer, index).await.unwrap_or_else(|error| meter.fail(error));
    }))
    .await;
}

impl Streams<'_> {
    async fn run(&self, transfer: &Transfer, index: u64) -> Result<()> {
        let create = async |file| self.client.create(&self.layout.file(file), CreateOptions::default()).await;
        let open = async |file| self.client.open(&self.layout.file(file)).await;
        match transfer {
            Transfer::SmallWrite(first) => {
                self.repeat(async |number| {
                    let mut writer = create(first + number).await?;
                    writer.write(self.piece.clone()).await?;
                    Ok(writer.close().await?)
                })
                .await
            }
            Transfer::SmallRead(files) => {
                let file = |number| files.start + number % (files.end - files.start);
                self.repeat(async |number| read(&mut open(file(number)).await?, SMALL_BYTES).await).await
            }
            Transfer::LargeWrite(first) | Transfer::Hflush(first) | Transfer::Hsync(first) => {
                let mut writer = create(first + index).await?;
                self.repeat(async |_| {
                    writer.write(self.piece.clone()).await?;
                    match transfer {
                        Transfer::Hflush(_) => Ok(writer.hflush().await?),
                        Transfer::Hsync(_) => Ok(writer.hsync().await?),
                        _ => Ok(()),
                    }
                })
                .await?;
                Ok(writer.close().await?)
            }
            Transfer::LargeRead(file) => {
                let mut reader = open(*file).await?;
                let (mut wanted, mut got) = (0, 0);
                self.repeat(async |_| {
                    if wanted == reader.length() {
                        reader.set_range(0..wanted);
                        (wanted, got) = (0, 0);
                    }
                    wanted += MEBIBYTE;
                    while got < wanted {
                        got += next_length(&mut reader).await?;
                    }
                    Ok(())
                })
                .await
            }
            Transfer::RandomRead(file) => {
                let mut reader = open(*file).await?;
                self.repeat(async |_| {
                    let offset = rand::random_range(0..=reader.length().saturating_sub(RANDOM_READ_BYTES));
                    reader.set_range(offset..offset + RANDOM_READ_BYTES);
                    read(&mut reader, RANDOM_READ_BYTES).await
                })
                .await
            }
        }
    }

    async fn repeat(&self, mut operation: impl AsyncFnMut(u64) -> Result<()>) -> Result<()> {
        let mut began = Instant::now();
        while let Some(number) = self.meter.admit(began) {
            operation(number).await?;
            let latency = began.elapsed();
            self.meter.record(latency);
            began += latency;
        }
        Ok(())
    }
}

async fn read(reader: &mut FileReader, bytes: u64) -> Result<()> {
    let mut got = 0;
    while got < bytes {
        got += next_length(reader).await?;
    }
    Ok(())
}

async fn next_length(reader: &mut FileReader) -> Result<u64> {
    let length = reader.read().await?.map_or(0, |bytes| bytes.len() as u64);
    ensure!(length > 0, "a file is shorter than it was written");
    Ok(length)
}
