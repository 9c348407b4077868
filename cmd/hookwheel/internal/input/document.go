package input

// maxDocumentBytes leaves room for the layout and comments of the largest
// configuration that a server takes.
const maxDocumentBytes = 64 << 20

// Document reads a large file unchanged, and says what messages should call it.
func (f *Files) Document(path string) (content []byte, name string, err error) {
	content, err = f.read(path, maxDocumentBytes)
	return content, describe(path), err
}
