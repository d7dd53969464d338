"""Folders, PDFs and notebooks, and several replacements in one edit."""

import io
import json

import nbformat
import pypdf
import pytest
from nbformat import v4
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from dsh_acp.testing import call


def read(path, **more):
    return call("read", file_path=path, **more)


def edit(path, *pairs):
    return call("edit", file_path=path, edits=[{"old_string": old, "new_string": new} for old, new in pairs])


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(texts, password=None):
    writer = pypdf.PdfWriter()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page = writer.add_blank_page(200, 200)
        page[NameObject("/Resources")] = names(Font=names(F=font))
        stream = DecodedStreamObject()
        stream.set_data(b"BT /F 9 Tf 9 9 Td (%b) Tj ET" % text.encode())
        page.replace_contents(stream)
    if password:
        writer.encrypt(password)
    writer.write(data := io.BytesIO())
    return data.getvalue()


def notebook(dsh, minor=5):
    picture = v4.new_output("display_data", {"image/png": "iVBORw0K" * 9000})
    printed = v4.new_output("stream", text="printed\n")
    cells = [v4.new_markdown_cell("# Café"), v4.new_code_cell('x = "a"\nplot(1)', outputs=[printed, picture])]
    book = v4.new_notebook(cells=cells, nbformat_minor=5)
    book.nbformat_minor = minor
    for cell in book.cells if minor < 5 else ():
        del cell["id"]
    return dsh.file("a.ipynb", nbformat.writes(book) + "\n")


def cells_of(path):
    data = json.loads(path.read_text())
    assert nbformat.validator.isvalid(data)
    return [(cell["cell_type"], "".join(cell["source"])) for cell in data["cells"]]


def test_a_folder_is_listed_in_pages(dsh):
    for name in ("src/a.py", "src/b c.py", "src/deep/d.py"):
        dsh.file(name, "")
    whole, page = dsh.start().play(read("src"), read("src", limit=2)).results
    assert whole == "a.py\nb c.py\ndeep/"
    assert page.endswith("(Entries 1-2 of 3. Go on with offset=3.)")


def test_a_missing_file_names_its_neighbours(dsh):
    dsh.file("src/utils.py", "")
    assert dsh.start().play(read("src/util.py")).results[0].endswith("Similar: src/utils.py.")


def test_replacements_are_made_in_order_and_reported(dsh):
    path = dsh.file("a.txt", b"one\r\ntwo\r\nthree\r\n")
    turn = dsh.start().play(read("a.txt"), edit("a.txt", ("one", "1\nuno"), ("three", "3"), ("uno", "eins")))
    assert turn.results[1] == "Changed a.txt. Made 3 replacements at lines 1, 4."
    assert path.read_bytes() == b"1\r\neins\r\ntwo\r\n3\r\n"


def test_one_failed_replacement_stops_all(dsh):
    path = dsh.file("a.txt", "one\n")
    both = call("edit", file_path="a.txt", old_string="o", new_string="", edits=[{"old_string": "n", "new_string": ""}])
    half = call("edit", file_path="a.txt", old_string="one")
    results = dsh.start().play(read("a.txt"), edit("a.txt", ("one", "1"), ("two", "2")), both, half).results
    assert results[1].startswith("FS_NO_MATCH: No edit was made, since number 2 fails")
    assert [text.partition(":")[0] for text in results[2:]] == ["TOOL_BAD_ARGUMENTS"] * 2
    assert path.read_text() == "one\n"


def test_a_pdf_is_read_by_page(dsh):
    dsh.file("A.PDF", pdf([f"word{number}" for number in range(1, 25)] + [""]))
    start, some, blank = (
        dsh.start().play(read("A.PDF"), read("A.PDF", pages="2 - 3,5"), read("A.PDF", pages="25-")).results
    )
    assert start.endswith('word20\n\n(Go on with pages="21-25".)')
    assert some == "<page 2 of 25>\nword2\n\n<page 3 of 25>\nword3\n\n<page 5 of 25>\nword5"
    assert "no text" in blank


@pytest.mark.parametrize(
    ("data", "pages", "cause"),
    [
        (pdf(["a"]), "2", "has pages 1-1"),
        (pdf(["a"]), "one", "Write pages as"),
        (pdf(["a"], "pw"), "", "password"),
        (b"%PDF-1.4\n", "", "damaged"),
    ],
    ids=["past the end", "no number", "locked", "damaged"],
)
def test_a_pdf_that_cannot_be_read_is_explained(dsh, data, pages, cause):
    dsh.file("a.pdf", data)
    assert cause in dsh.start().play(read("a.pdf", pages=pages)).results[0]


def test_a_notebook_is_shown_as_cells(dsh):
    notebook(dsh)
    whole, page = dsh.start().play(read("a.ipynb"), read("a.ipynb", limit=1)).results
    outputs = "<output>\nprinted\n[image/png, not shown]\n</output>"
    assert whole.startswith(f'<cell 1 markdown>\n# Café\n<cell 2 code>\nx = "a"\nplot(1)\n{outputs}\n')
    assert "plot" not in page
    assert "offset=2" in page


def test_an_edit_of_a_notebook_changes_only_the_source(dsh):
    path = notebook(dsh)
    before = path.read_text()
    chat = dsh.start()
    results = chat.play(read("a.ipynb"), edit("a.ipynb", ("printed", "x")), edit("a.ipynb", ("1", '"2"'))).results
    assert results[1].startswith("FS_NO_MATCH")
    assert results[2].endswith("Made 1 replacement in cell 2.")
    assert path.read_text() == before.replace("plot(1)", r"plot(\"2\")")
    chat.prompt("/undo")
    assert path.read_text() == before


@pytest.mark.parametrize("minor", [4, 5])
def test_cells_are_added_deleted_and_retyped(dsh, minor):
    path = notebook(dsh, minor)
    added = ("plot(1)", "plot(1)\n<cell new markdown>\nThe end.\n<cell new code>\ndone()")
    deleted = ("<cell 1 markdown>\n# Café\n", "")
    dsh.start().play(read("a.ipynb"), edit("a.ipynb", added, deleted, ("<cell 2 code>", "<cell 2 raw>")))
    assert cells_of(path) == [("raw", 'x = "a"\nplot(1)'), ("markdown", "The end."), ("code", "done()")]


def test_a_broken_notebook_is_text(dsh):
    dsh.file("a.ipynb", '{"cells": [\n<<<<<<< HEAD\n')
    assert dsh.start().play(read("a.ipynb")).results == ['1\t{"cells": [\n2\t<<<<<<< HEAD']


def test_a_line_that_grep_gave_leads_to_its_cell(dsh):
    notebook(dsh)
    chat = dsh.start()
    line = int(chat.play(call("grep", pattern="plot")).results[0].split(":")[1])
    assert chat.play(read("a.ipynb", offset=line)).results[0].startswith("<cell 2 code>")


def test_a_notebook_keeps_its_bom_and_line_ends(dsh):
    path = notebook(dsh)
    before = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(before)
    dsh.start().play(read("a.ipynb"), edit("a.ipynb", ('"a"\nplot(1)', '"a"\nplot(2)')))
    assert path.read_bytes() == before.replace(b"plot(1)", b"plot(2)")
