CREATE TABLE orders(id INTEGER, seq INTEGER, op VARCHAR);
INSERT INTO orders VALUES ('1', '1', 'u');
