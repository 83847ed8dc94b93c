//! What goes wrong. Any number of machines may crash, but only one at a time loses what it had synced.

use std::time::Duration;

use rand::RngExt;
use staddle_disk::{Disk, SimulatedDisk};

use super::world::World;

const MAX_WRITERS: usize = 3;

impl World {
    pub fn inject_fault(&mut self) {
        let node = self.random.random_range(0..self.nodes.len());
        let writer = (!self.writers.is_empty()).then(|| self.random.random_range(0..self.writers.len()));
        match (self.random.random_range(0..400), writer) {
            (0..2, _) => self.stop_node(node),
            (2..10, _) => self.nodes[node].disk.fail_after(self.random.random_range(0..12)),
            (10, _) => {
                let changes = self.random.random_range(0..2);
                self.nodes.iter().for_each(|node| node.disk.fail_after(changes));
            }
            (11..15, _) if self.writers.len() < MAX_WRITERS => self.start_writer(),
            (15, Some(writer)) => self.kill_writer(writer),
            (16, Some(writer)) if self.writers[writer].standing.start.is_some() => {
                self.writers[writer].core.release()
            }
            (17..19, Some(writer)) => {
                let pause = Duration::from_millis(self.random.random_range(0..900));
                self.writers[writer].paused_until = self.time + pause;
            }
            (19..27, Some(writer)) => {
                self.cuts.insert((self.writers[writer].id, node, self.random.random()));
            }
            // The writer keeps one node and its lease, and a rival gets the others.
            (27..29, Some(writer)) if self.writers.len() < MAX_WRITERS => {
                let id = self.writers[writer].id;
                self.start_writer();
                self.cuts.extend(
                    (0..self.nodes.len()).filter(|&other| other != node).map(|other| (id, other, true)),
                );
                self.cuts.insert((self.writers[self.writers.len() - 1].id, node, true));
            }
            (29..37, _) => self.cuts.clear(),
            (37..40, _) => {
                self.sessions.iter_mut().for_each(|session| session.broken |= session.node == node)
            }
            (40..46, _) => self.store_image(node, self.oracle.followed_through.0),
            (46..48, _) if self.is_whole() => {
                self.stop_node(node);
                self.nodes[node].disk = SimulatedDisk::default();
            }
            (48..54, _) if self.is_whole() => self.damage_a_file(node),
            _ => {}
        }
    }

    pub fn stop_faults(&mut self) {
        self.cuts.clear();
        self.promptness = 1.0;
        for index in 0..self.nodes.len() {
            self.nodes[index].disk.recover();
            if self.nodes[index].unchecked {
                self.stop_node(index);
            }
        }
    }

    fn damage_a_file(&mut self, index: usize) {
        let disk = self.nodes[index].disk.clone();
        let mut names = disk.list().unwrap();
        names.retain(|name| !name.starts_with("fsimage_"));
        let name = &names[self.random.random_range(0..names.len())];
        let limit = [100, 4096][self.random.random_range(0..2)];
        disk.damage(name, self.random.random_range(0..limit));
        self.nodes[index].unchecked = true;
        if self.random.random_bool(0.5) {
            self.stop_node(index);
        }
    }
}
