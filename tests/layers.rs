//! Holds the source to its shape: modules in layers, files with no import cycle, and one name for each type.
//!
//! `src/lib.rs` lists the layers. Test code, which includes the simulation, is left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Item, UseTree,
    visit::{self, Visit},
};

/// A path such as `["crate", "store", "redis"]`.
type Names = Vec<String>;

/// The files of a crate, by module path.
struct Crate(BTreeMap<Names, Module>);

#[derive(Default)]
struct Module {
    /// In the order of their `mod` lines.
    children: Names,
    types: Names,
    /// What each `use` brings in, by its local name.
    imports: BTreeMap<String, Names>,
    paths: Vec<Names>,
}

impl Module {
    fn import(&mut self, mut path: Names, tree: &UseTree) {
        let (name, local) = match tree {
            UseTree::Path(step) => return self.import([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(path.clone(), tree)),
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.imports.insert(local.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.attrs.iter().any(|attribute| attribute.path().is_ident("cfg")) => return,
            Item::Mod(module) => self.children.push(module.ident.to_string()),
            Item::Use(import) => self.import(Vec::new(), &import.tree),
            Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Trait(syn::ItemTrait { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => self.types.push(ident.to_string()),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    /// `pub(in PATH)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

impl Crate {
    fn read(source_of: impl Fn(&[String]) -> String) -> Crate {
        let (mut modules, mut unread) = (BTreeMap::new(), vec![vec!["crate".to_owned()]]);
        while let Some(path) = unread.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&source_of(&path[1..])).unwrap());
            unread.extend(module.children.iter().map(|child| [&path[..], std::slice::from_ref(child)].concat()));
            modules.insert(path, module);
        }
        Crate(modules)
    }

    fn product() -> Crate {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        Crate::read(|path| {
            let stem = if path.is_empty() { root.join("lib") } else { root.join(path.join("/")) };
            fs::read_to_string(stem.with_extension("rs")).or_else(|_| fs::read_to_string(stem.join("mod.rs"))).unwrap()
        })
    }

    /// The file that defines what `path` names in `from`, through any re-exports. `None` for another crate's item.
    fn definer(&self, from: &Names, path: &[String]) -> Option<Names> {
        let mut at = from.clone();
        for (position, name) in path.iter().enumerate() {
            let module = &self.0[&at];
            match name.as_str() {
                "crate" => at.truncate(1),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(name) && position + 1 < path.len() => at.push(name.clone()),
                _ => {
                    return match module.imports.get(name).filter(|_| position > 0) {
                        Some(import) if import.len() > 1 => self.definer(&at, import),
                        _ if module.children.contains(name) => Some([at, vec![name.clone()]].concat()),
                        _ => (position > 0).then_some(at),
                    };
                }
            }
        }
        Some(at)
    }

    fn imports(&self, from: &Names) -> BTreeSet<Names> {
        self.0[from].paths.iter().filter_map(|path| self.definer(from, path)).filter(|to| to != from).collect()
    }

    /// The imports that lie on a cycle, each as `FROM -> TO`.
    fn cycles(&self) -> Vec<String> {
        let graph: BTreeMap<_, _> = self.0.keys().map(|file| (file, self.imports(file))).collect();
        let leads_to = |start: &Names, goal: &Names| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
            while let Some(file) = open.pop() {
                open.extend(graph[file].iter().filter(|next| seen.insert(*next)));
            }
            seen.contains(goal)
        };
        let edges = graph.iter().flat_map(|(from, imports)| imports.iter().map(move |to| (*from, to)));
        let circular = edges.filter(|(from, to)| leads_to(to, from));
        circular.map(|(from, to)| format!("{} -> {}", from[1..].join("::"), to[1..].join("::"))).collect()
    }
}

#[test]
fn a_cycle_is_found_through_a_re_export() {
    let sample = Crate::read(|path| {
        let source = match path.join("/").as_str() {
            "" => "mod a; mod b; mod c; pub use self::{a::A, b::B};",
            "a" => "use super::B; pub struct A;",
            "b" => "pub struct B; fn f() { crate::A::new() }",
            _ => "use crate::{A, b::B};",
        };
        source.into()
    });
    assert_eq!(sample.cycles(), ["a -> b", "b -> a"]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let cycles = Crate::product().cycles();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn no_module_uses_a_later_one() {
    let product = Crate::product();
    let layers = &product.0[&vec!["crate".to_owned()]].children;
    let height = |file: &Names| layers.iter().position(|layer| file.get(1) == Some(layer));
    assert_eq!([layers.first().unwrap(), layers.last().unwrap()], ["operation", "cli"]);
    for file in product.0.keys().filter(|file| file.len() > 1) {
        for used in product.imports(file) {
            assert!(height(&used) <= height(file), "{file:?} uses {used:?}");
        }
    }
}

#[test]
fn no_two_types_have_the_same_name() {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (file, module) in Crate::product().0 {
        module.types.into_iter().for_each(|name| files.entry(name).or_default().push(file[1..].join("::")));
    }
    assert!(files.contains_key("Record"));
    files.retain(|_, files| files.len() > 1);
    assert!(files.is_empty(), "{files:#?}");
}
