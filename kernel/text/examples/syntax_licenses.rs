//! Prints the licenses of the syntax definitions, which two-face keeps only in a binary form.

fn main() {
    for license in two_face::acknowledgement::listing().for_syntaxes() {
        println!("{}\n\n{}\n", license.rel_path.display(), license.text.trim());
    }
}
