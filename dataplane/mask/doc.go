// Package mask hides credentials. It is the only package that decides what is
// hidden, and from whom. It is not for use outside Hookwheel.
//
// It works at three moments:
//
//   - When an attempt is recorded, AppendHeaders and URL hide what looks like a
//     credential, and Secrets hides what the recipient repeats from the request.
//   - When a message is shown, Reader applies the marks that its fields have in
//     the protos (see secret.proto). A viewer is shown no place that can hold a
//     credential, whatever the text there looks like.
//   - When settings are saved, Restore puts the stored values back in place of
//     the masks that were sent.
package mask

// Masked stands in for a credential wherever one is shown.
const Masked = "***"
