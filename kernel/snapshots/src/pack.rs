//! Git's pack format, version 2, without deltas. libgit2 reads these, but its own writer takes as long as making a
//! file for each object would, and it has no call to list one pack.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use git2::ObjectType;
use sha1::{Digest, Sha1};

use crate::tree::{Id, format_id};

const PACK_HEADER: &[u8] = b"PACK\0\0\0\x02";
const INDEX_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";

pub type Objects = BTreeMap<Id, (ObjectType, Vec<u8>)>;

fn append_checksum(data: &mut Vec<u8>) {
    let checksum = Sha1::digest(&data);
    data.extend(checksum);
}

/// The kind and the size's low four bits, then seven bits a byte. The top bit says that more follow.
fn append_entry_header(pack: &mut Vec<u8>, kind: ObjectType, size: usize) {
    let (mut byte, mut rest) = ((kind.raw() as u8) << 4 | size as u8 & 0x0f, size >> 4);
    while rest > 0 {
        pack.push(byte | 0x80);
        (byte, rest) = (rest as u8 & 0x7f, rest >> 7);
    }
    pack.push(byte);
}

/// Returns the name and content of a pack and then of its index, the order in which to write them.
/// The objects must total less than 2 GiB.
pub fn encode_files(objects: &Objects) -> io::Result<[(String, Vec<u8>); 2]> {
    let mut pack = [PACK_HEADER, &(objects.len() as u32).to_be_bytes()].concat();
    let (mut counts, mut crcs, mut offsets) = ([0_u32; 256], Vec::new(), Vec::new());
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    for (id, (kind, data)) in objects {
        let (start, mut crc) = (pack.len(), Crc::new());
        append_entry_header(&mut pack, *kind, data.len());
        encoder.write_all(data)?;
        pack.extend(encoder.reset(Vec::new())?);
        crc.update(&pack[start..]);
        crcs.push(crc.sum());
        offsets.push(start as u32);
        counts[id[0] as usize..].iter_mut().for_each(|count| *count += 1);
    }
    append_checksum(&mut pack);

    let mut index = INDEX_HEADER.to_vec();
    index.extend(counts.into_iter().flat_map(u32::to_be_bytes));
    index.extend(objects.keys().flatten());
    index.extend(crcs.into_iter().chain(offsets).flat_map(u32::to_be_bytes));
    index.extend(&pack[pack.len() - size_of::<Id>()..]);
    append_checksum(&mut index);
    let checksum = format_id(pack.last_chunk().expect("a pack ends with its checksum"));
    Ok([(format!("pack-{checksum}.pack"), pack), (format!("pack-{checksum}.idx"), index)])
}

/// Returns the ids in a pack's `index`, or `None` if it is malformed.
pub fn list_ids(index: &[u8]) -> Option<&[Id]> {
    let (counts, rest) = index.strip_prefix(INDEX_HEADER)?.split_at_checked(256 * 4)?;
    rest.as_chunks().0.get(..u32::from_be_bytes(*counts.last_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_objects() -> Objects {
        let blobs = [&b""[..], b"text\n", &[7; 70_000]];
        let compute_id = |data: &[u8]| {
            Id::from(Sha1::new().chain_update(format!("blob {}\0", data.len())).chain_update(data).finalize())
        };
        blobs.into_iter().map(|data| (compute_id(data), (ObjectType::Blob, data.to_vec()))).collect()
    }

    #[test]
    fn encodes_a_size_in_seven_bit_groups() {
        let mut pack = Vec::new();
        append_entry_header(&mut pack, ObjectType::Blob, 0x1234);
        assert_eq!(pack, [0xb4, 0xa3, 0x02]);
    }

    #[test]
    fn writes_a_pack_that_libgit2_reads() {
        panto_packages::initialize_libgit2();
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("pack")).unwrap();
        let objects = create_objects();
        for (name, content) in encode_files(&objects).unwrap() {
            std::fs::write(directory.path().join("pack").join(name), content).unwrap();
        }
        let database = git2::Odb::new().unwrap();
        database.add_disk_alternate(directory.path().to_str().unwrap()).unwrap();
        for (id, (_, data)) in &objects {
            assert_eq!(database.read(git2::Oid::from_bytes(id).unwrap()).unwrap().data(), &data[..]);
        }
    }

    #[test]
    fn lists_the_ids_of_an_index() {
        let objects = create_objects();
        let [_, (_, index)] = encode_files(&objects).unwrap();
        assert!(list_ids(&index).unwrap().iter().eq(objects.keys()));
    }

    #[test]
    fn rejects_a_truncated_index() {
        let [_, (_, index)] = encode_files(&create_objects()).unwrap();
        assert_eq!(list_ids(&index[..1040]), None);
    }
}
