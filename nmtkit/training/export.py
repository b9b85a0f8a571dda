"""A small copy of a trained model, to hand over: its text processor, its records and its int8 graphs."""

from pathlib import Path

from nmtkit.backends.graphs import load_graphs
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import check_apart, write_atomically, write_lines
from nmtkit.storage.model import CONFIG, MODEL, ModelFolder
from nmtkit.storage.prepared import PreparedData
from nmtkit.training.shortlist import learn_shortlist


def export_folder(model: Path, out: Path, data_path: Path | None, force: bool) -> None:
    check_apart(out, [model, *([data_path] if data_path else [])])
    folder = ModelFolder.open(model)
    members = folder.reached_members()
    MODEL.check_vacant(out, force)
    shortlist = None
    if data_path:
        data = PreparedData.load(data_path)
        if data.fingerprint != folder.data_fingerprint() or folder.config.init_from:
            raise NmtkitError(f"{data_path} is not all the data that {model} has learnt from. Leave out --data.")
        shortlist = learn_shortlist(data)

    with MODEL.create(out, force) as draft:
        copy = ModelFolder(draft, folder.processor)
        folder.processor.save_for_model(draft)
        write_atomically(draft / CONFIG, folder.config.model_copy(update={"ensemble": len(members)}).to_yaml().encode())
        for number, member in enumerate(members, 1):
            graphs = load_graphs(folder, member)
            if not graphs or (shortlist and not graphs.shortlist):
                from nmtkit.backends.export import export_member

                graphs = export_member(folder, member, shortlist)
            graphs.save(copy, number)
            if record := folder.record(member):
                write_lines(copy.record_path(number), [record.model_dump_json(indent=2)])
