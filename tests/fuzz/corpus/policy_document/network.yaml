network:
  mode: public
  allow: ["GET *.example.com/docs/**", "localhost:5432"]
  deny: ["https://example.com/a"]
  private: [10.0.0.0/8]
  publish: ["8080:80"]
secrets:
  A: {hosts: [example.com], from: "env:B"}
  C: {hosts: ["example.com:8443"], from: "file:~/key"}
